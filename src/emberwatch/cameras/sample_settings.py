"""The commented `cameras.yaml` that `emberwatch init` writes. As it stands, it configures nothing."""

SAMPLE_CAMERAS_YAML = """\
# The cameras that `emberwatch serve` and `emberwatch watch` analyse, and who is told of an alarm.
# Remove the `# ` before the lines that you need. Changes apply without a restart.
# ${NAME} is read from the environment, which keeps passwords out of this file and out of Git.

cameras:
#   gate: rtsp://admin:${GATE_PASSWORD}@192.0.2.10/stream1
#   yard:
#     source: http://192.0.2.11/snapshot.jpg
#     interval: 5                       # seconds between snapshots
#     masks:                            # ignored areas; the console can draw them
#       - [0.8, 0.0, 1.0, 0.25]         # left, top, right, bottom, as fractions of the frame
#       - {area: [0.1, 0.0, 0.3, 0.4], label: smoke}    # hides steam at a vent, but not flames
#     zones:                            # if there are any, only they are watched
#       bins: [[0.1, 0.5], [0.6, 0.4], [0.6, 1.0], [0.1, 1.0]]
#   dock:                               # no source: it posts its frames to `emberwatch serve`

# notify:                               # Apprise URLs; check them with `emberwatch notify --test`
#   - ntfys://ntfy.example/${NTFY_TOPIC}
#   - mailtos://alarms:${MAIL_PASSWORD}@mail.example?to=guard@mail.example
# webhook: https://alerts.example/hook
# mqtt: mqtt://emberwatch:${MQTT_PASSWORD}@192.0.2.2:1883
# heartbeat: https://monitor.example/ping/emberwatch    # lets an outside monitor notice silence

# rule:
#   hold_s: 0.5                         # how long a detection must persist
#   clear_s: 10                         # how long it must be gone before the alarm ends
"""
