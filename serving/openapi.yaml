openapi: 3.1.0
info:
  title: Emberwatch
  version: "1"
  description: Fire and smoke detection. Boxes are [x1, y1, x2, y2] in pixels of the upright original image.
  license: {name: Apache-2.0, identifier: Apache-2.0}
security: [{}, {bearer: []}, {basic: []}]

paths:
  /v1/detect:
    post:
      operationId: detect
      summary: Detect fire and smoke in one image
      parameters:
        - {name: camera, in: query, description: "Feeds this camera's alarms and drift checks.", schema: {type: string}}
        - {name: captured_at, in: query, description: "With `camera`: ISO 8601 or Unix time.", schema: {type: string}}
        - {name: conf, in: query, description: "Replaces the thresholds. No effect on alarms.", schema: {type: number}}
        - {name: verify, in: query, description: "For a still: drop what the verifier rejects.", schema: {type: boolean}}
        - {name: tiles, in: query, description: "False: do not tile a large still.", schema: {type: boolean}}
      requestBody:
        required: true
        description: At most 25 MB and 64 megapixels. A URL is never fetched. A form takes the options as fields too.
        content:
          application/octet-stream:
            schema: {type: string, format: binary}
          multipart/form-data:
            schema: {type: object, required: [image], properties: {image: {type: string, format: binary}}}
      responses:
        "200":
          description: The boxes, best first. For an animation, those of the frame with the highest score.
          content: {application/json: {schema: {$ref: "#/components/schemas/Result"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/preview:
    post:
      operationId: preview
      summary: Render an image as the detector sees it, upright and reduced
      parameters: [{name: frame, in: query, description: "Of an animation.", schema: {type: integer}}]
      requestBody:
        required: true
        description: At most 25 MB and 64 megapixels. A URL is never fetched. A form takes the options as fields too.
        content:
          application/octet-stream:
            schema: {type: string, format: binary}
          multipart/form-data:
            schema: {type: object, required: [image], properties: {image: {type: string, format: binary}}}
      responses:
        "200": {$ref: "#/components/responses/Image"}
        default: {$ref: "#/components/responses/Error"}
  /v1/status:
    get:
      operationId: status
      summary: Everything that the console's Live view shows
      responses:
        "200":
          description: "`alarms` holds the open ones, and the newest that ended unacknowledged."
          content:
            application/json:
              schema:
                type: object
                required: [cameras, alarms, omitted_alarms, events, receivers, problems, load, model]
                properties:
                  cameras: {type: array, items: {$ref: "#/components/schemas/Camera"}}
                  alarms: {type: array, items: {$ref: "#/components/schemas/Alarm"}}
                  omitted_alarms: {type: integer}
                  events: {type: array, items: {$ref: "#/components/schemas/Event"}}
                  receivers: {type: array, items: {$ref: "#/components/schemas/Receiver"}}
                  problems: {type: array, items: {type: object, required: [kind, message]}}
                  load: {type: object, required: [is_overloaded, utilization, max_wait_s]}
                  model: {$ref: "#/components/schemas/Model"}
        default: {$ref: "#/components/responses/Error"}
  /v1/model:
    get:
      operationId: model
      summary: The model in use
      responses:
        "200":
          description: "`error` says why the model's current file cannot be loaded."
          content: {application/json: {schema: {$ref: "#/components/schemas/LoadedModel"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/cameras:
    get:
      operationId: cameras
      summary: Every camera's state
      responses:
        "200":
          description: Includes the cameras of an `emberwatch watch` with the same state directory.
          content:
            application/json:
              schema:
                type: object
                required: [cameras, frames_to_label]
                properties:
                  cameras: {type: array, items: {$ref: "#/components/schemas/Camera"}}
                  frames_to_label: {type: integer}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: removeCamera
      summary: Remove a camera, also from the cameras file, and end its alarms
      parameters: [{$ref: "#/components/parameters/Camera"}]
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /v1/cameras/frame:
    get:
      operationId: lastFrame
      summary: A camera's last frame or a recent one, reduced and without boxes
      parameters: [{$ref: "#/components/parameters/Camera"}, {$ref: "#/components/parameters/Frame"}]
      responses:
        "200": {$ref: "#/components/responses/Image"}
        default: {$ref: "#/components/responses/Error"}
  /v1/cameras/frames:
    get:
      operationId: recentFrames
      summary: A camera's recent frames
      parameters: [{$ref: "#/components/parameters/Camera"}]
      responses:
        "200":
          description: Oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [frames]
                properties:
                  frames: {type: array, items: {type: object, required: [frame, at]}}
        default: {$ref: "#/components/responses/Error"}
  /v1/cameras/snooze:
    post:
      operationId: snooze
      summary: Open no alarm on a camera for a set time
      parameters:
        - {$ref: "#/components/parameters/Camera"}
        - {name: duration_s, in: query, required: true, schema: {type: number, maximum: 86400}}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: endSnooze
      summary: End a snooze
      parameters: [{$ref: "#/components/parameters/Camera"}]
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /v1/cameras/regions:
    get:
      operationId: regions
      summary: A camera's masks and zones
      parameters: [{$ref: "#/components/parameters/Camera"}]
      responses:
        "200":
          description: As in the cameras file.
          content: {application/json: {schema: {$ref: "#/components/schemas/Regions"}}}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: saveRegions
      summary: Replace a camera's masks and zones in the cameras file
      parameters: [{$ref: "#/components/parameters/Camera"}]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Regions"}}}
      responses:
        "200":
          description: As saved.
          content: {application/json: {schema: {$ref: "#/components/schemas/Regions"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/events:
    get:
      operationId: events
      summary: Events
      parameters:
        - {$ref: "#/components/parameters/Limit"}
        - {$ref: "#/components/parameters/CameraFilter"}
        - {$ref: "#/components/parameters/Before"}
      responses:
        "200":
          description: Newest first.
          content:
            application/json:
              schema:
                type: object
                required: [events, next]
                properties:
                  events: {type: array, items: {$ref: "#/components/schemas/Event"}}
                  next: {type: [string, "null"], description: The `before` of the next page.}
        default: {$ref: "#/components/responses/Error"}
  /v1/alarms:
    get:
      operationId: alarms
      summary: Alarms
      parameters:
        - {$ref: "#/components/parameters/Limit"}
        - {$ref: "#/components/parameters/CameraFilter"}
        - {$ref: "#/components/parameters/Before"}
        - {name: verdict, in: query, schema: {enum: [real, "false", none]}}
        - {name: since, in: query, schema: {type: string, format: date-time}}
        - {name: until, in: query, schema: {type: string, format: date-time}}
      responses:
        "200":
          description: Newest first. Without a filter or `before`, older open alarms follow the first `limit`.
          content:
            application/json:
              schema:
                type: object
                required: [alarms, next]
                properties:
                  alarms: {type: array, items: {$ref: "#/components/schemas/Alarm"}}
                  next: {type: [string, "null"], description: The `before` of the next page.}
        default: {$ref: "#/components/responses/Error"}
  /v1/alarms/{alarm}:
    get:
      operationId: alarm
      summary: One alarm
      parameters: [{$ref: "#/components/parameters/Alarm"}]
      responses:
        "200": {$ref: "#/components/responses/Alarm"}
        default: {$ref: "#/components/responses/Error"}
  /v1/alarms/{alarm}/snapshot:
    get:
      operationId: snapshot
      summary: The frame that opened an alarm, with its boxes
      parameters: [{$ref: "#/components/parameters/Alarm"}]
      responses:
        "200": {$ref: "#/components/responses/Image"}
        default: {$ref: "#/components/responses/Error"}
  /v1/alarms/{alarm}/main-stream:
    get:
      operationId: mainStreamImage
      summary: The main stream's image of an alarm that was detected in a substream
      parameters: [{$ref: "#/components/parameters/Alarm"}]
      responses:
        "200": {$ref: "#/components/responses/Image"}
        default: {$ref: "#/components/responses/Error"}
  /v1/alarms/{alarm}/clip:
    get:
      operationId: clip
      summary: The seconds before and after an alarm's start
      parameters: [{$ref: "#/components/parameters/Alarm"}]
      responses:
        "200":
          description: H.264.
          content: {video/mp4: {}}
        default: {$ref: "#/components/responses/Error"}
  /v1/alarms/{alarm}/frames/{index}:
    get:
      operationId: alarmFrame
      summary: One of the frames up to an alarm, oldest first
      parameters:
        - {$ref: "#/components/parameters/Alarm"}
        - {name: index, in: path, required: true, schema: {type: integer, minimum: 0}}
      responses:
        "200": {$ref: "#/components/responses/Image"}
        default: {$ref: "#/components/responses/Error"}
  /v1/alarms/{alarm}/acknowledge:
    post:
      operationId: acknowledge
      summary: Acknowledge an alarm, which stops its reminders
      parameters: [{$ref: "#/components/parameters/Alarm"}]
      responses:
        "200": {$ref: "#/components/responses/Alarm"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: undoAcknowledge
      summary: Undo that
      parameters: [{$ref: "#/components/parameters/Alarm"}]
      responses:
        "200": {$ref: "#/components/responses/Alarm"}
        default: {$ref: "#/components/responses/Error"}
  /v1/alarms/{alarm}/confirm:
    post:
      operationId: confirm
      summary: Confirm an alarm as real
      parameters: [{$ref: "#/components/parameters/Alarm"}]
      responses:
        "200": {$ref: "#/components/responses/Alarm"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: undoConfirm
      summary: Undo that
      parameters: [{$ref: "#/components/parameters/Alarm"}]
      responses:
        "200": {$ref: "#/components/responses/Alarm"}
        default: {$ref: "#/components/responses/Error"}
  /v1/alarms/{alarm}/false:
    post:
      operationId: markFalse
      summary: Mark an alarm false, which labels its frames for retraining
      parameters: [{$ref: "#/components/parameters/Alarm"}]
      responses:
        "200": {$ref: "#/components/responses/Alarm"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: undoMarkFalse
      summary: Undo that
      parameters: [{$ref: "#/components/parameters/Alarm"}]
      responses:
        "200": {$ref: "#/components/responses/Alarm"}
        default: {$ref: "#/components/responses/Error"}
  /v1/alarms/{alarm}/end:
    post:
      operationId: end
      summary: End an alarm
      parameters: [{$ref: "#/components/parameters/Alarm"}]
      responses:
        "200": {$ref: "#/components/responses/Alarm"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: undoEnd
      summary: Undo that
      parameters: [{$ref: "#/components/parameters/Alarm"}]
      responses:
        "200": {$ref: "#/components/responses/Alarm"}
        default: {$ref: "#/components/responses/Error"}
  /v1/rejected:
    get:
      operationId: rejectedCandidates
      summary: Candidates that the verifier rejected
      parameters:
        - {$ref: "#/components/parameters/Limit"}
        - {$ref: "#/components/parameters/CameraFilter"}
        - {$ref: "#/components/parameters/Before"}
      responses:
        "200":
          description: Newest first.
          content:
            application/json:
              schema:
                type: object
                required: [rejected, next]
                properties:
                  rejected: {type: array, items: {$ref: "#/components/schemas/ImageRecord"}}
                  next: {type: [string, "null"], description: The `before` of the next page.}
        default: {$ref: "#/components/responses/Error"}
  /v1/rejected/{record}/image:
    get:
      operationId: rejectedImage
      summary: The frame of a rejected candidate
      parameters: [{$ref: "#/components/parameters/Record"}]
      responses:
        "200": {$ref: "#/components/responses/Image"}
        default: {$ref: "#/components/responses/Error"}
  /v1/missed:
    get:
      operationId: missedFires
      summary: Fires reported as missed
      parameters:
        - {$ref: "#/components/parameters/Limit"}
        - {$ref: "#/components/parameters/CameraFilter"}
        - {$ref: "#/components/parameters/Before"}
      responses:
        "200":
          description: Newest first.
          content:
            application/json:
              schema:
                type: object
                required: [missed, next]
                properties:
                  missed: {type: array, items: {$ref: "#/components/schemas/ImageRecord"}}
                  next: {type: [string, "null"], description: The `before` of the next page.}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: reportMissedFire
      summary: Report that a camera's last frame, or a recent one, shows a fire
      parameters: [{$ref: "#/components/parameters/Camera"}, {$ref: "#/components/parameters/Frame"}]
      responses:
        "200":
          description: The report.
          content: {application/json: {schema: {$ref: "#/components/schemas/ImageRecord"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/missed/{record}/image:
    get:
      operationId: missedImage
      summary: The frame of a missed fire
      parameters: [{$ref: "#/components/parameters/Record"}]
      responses:
        "200": {$ref: "#/components/responses/Image"}
        default: {$ref: "#/components/responses/Error"}
  /v1/missed/{record}:
    delete:
      operationId: withdrawMissedFire
      summary: Withdraw the report of a missed fire
      parameters: [{$ref: "#/components/parameters/Record"}]
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /v1/receivers:
    get:
      operationId: receivers
      summary: The delivery state of each receiver
      responses:
        "200":
          description: Empty if none is configured.
          content:
            application/json:
              schema:
                type: object
                required: [receivers]
                properties:
                  receivers: {type: array, items: {$ref: "#/components/schemas/Receiver"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/receivers/test:
    post:
      operationId: testReceivers
      summary: Send a test message to every receiver
      responses:
        "200":
          description: One result for each.
          content:
            application/json:
              schema:
                type: object
                required: [results]
                properties:
                  results: {type: array, items: {type: object, required: [name, ok, error]}}
        default: {$ref: "#/components/responses/Error"}
  /v1/report:
    get:
      operationId: report
      summary: The site report
      parameters: [{name: days, in: query, schema: {type: integer, default: 30}}]
      responses:
        "200":
          description: As `emberwatch report --json` prints it.
          content:
            application/json:
              schema:
                type: object
                required: [cameras, total]
                properties:
                  cameras: {type: array, items: {type: object}}
                  total: {type: object}
        default: {$ref: "#/components/responses/Error"}
  /v1/drift/report:
    get:
      operationId: driftReport
      summary: The drift report of one camera, or of all
      parameters: [{$ref: "#/components/parameters/CameraFilter"}]
      responses:
        "200":
          description: A self-contained page.
          content: {text/html: {}}
        default: {$ref: "#/components/responses/Error"}
  /v1/drift/accept:
    post:
      operationId: acceptView
      summary: Make a camera's current view its baseline
      parameters: [{$ref: "#/components/parameters/Camera"}]
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /v1/session:
    post:
      operationId: signIn
      summary: Exchange the token for a session cookie
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [token]}}}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: signOut
      summary: Delete the session cookie
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /metrics:
    get:
      operationId: metrics
      summary: Prometheus metrics
      responses:
        "200":
          description: The text format.
          content: {text/plain: {}}
        default: {$ref: "#/components/responses/Error"}
  /readyz:
    get:
      operationId: ready
      summary: A probe, like /livez and /healthz. It gives 503 while analysis is stalled.
      security: []
      responses:
        "200":
          description: Ready.
          content: {text/plain: {}}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer, description: The value of EMBERWATCH_TOKEN.}
    basic: {type: http, scheme: basic, description: "Any user name, with the token as the password."}
  parameters:
    Alarm: {name: alarm, in: path, required: true, schema: {type: string}}
    Record: {name: record, in: path, required: true, schema: {type: string}}
    Camera: {name: camera, in: query, required: true, schema: {type: string}}
    CameraFilter: {name: camera, in: query, schema: {type: string}}
    Frame: {name: frame, in: query, description: From /v1/cameras/frames., schema: {type: string}}
    Limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
    Before: {name: before, in: query, description: The `next` of the previous page., schema: {type: string}}
  responses:
    Alarm:
      description: The alarm.
      content: {application/json: {schema: {$ref: "#/components/schemas/Alarm"}}}
    Done: {description: Done., content: {application/json: {}}}
    Image: {description: The image., content: {image/jpeg: {}}}
    Error:
      description: 400, 401, 403, 404, 405, 408, 413 or 503, with the reason and what to do.
      content:
        application/json:
          schema: {type: object, required: [error], properties: {error: {type: string}}}
  schemas:
    Detection:
      type: object
      required: [label, score, box]
      properties:
        label: {enum: [fire, smoke]}
        score: {type: number}
        box: {type: array, items: {type: number}, minItems: 4, maxItems: 4}
    Model:
      type: object
      required: [version, variant, run_id, commit, data_version]
      properties:
        version: {type: string, description: The start of the model file's SHA-256.}
        variant: {type: string}
        run_id: {type: string, description: The MLflow run that made it.}
        commit: {type: string}
        data_version: {type: string}
    LoadedModel:
      allOf: [{$ref: "#/components/schemas/Model"}]
      properties:
        precision: {type: string}
        size: {type: integer}
        engine: {type: string}
        thresholds: {type: object, additionalProperties: {type: number}}
        loaded_at: {type: string, format: date-time}
        error: {type: [string, "null"]}
    Result:
      type: object
      required: [source, frame, width, height, detections, model]
      properties:
        source: {type: string, description: "The camera, else the file's name, else `upload`."}
        frame: {type: integer}
        width: {type: integer}
        height: {type: integer}
        detections: {type: array, items: {$ref: "#/components/schemas/Detection"}}
        model: {$ref: "#/components/schemas/Model"}
        camera: {type: string}
        events: {type: array, items: {$ref: "#/components/schemas/Event"}, description: Those that this frame caused.}
    Event:
      type: object
      required: [event, camera, time_s, id, at]
      properties:
        event: {type: string, examples: [alarm_start, alarm_end, camera_offline, camera_online, drift]}
        camera: {type: string}
        time_s: {type: number}
        id: {type: string}
        at: {type: string, format: date-time}
    Alarm:
      allOf: [{$ref: "#/components/schemas/Event"}, {$ref: "#/components/schemas/Detection"}]
      required: [alarm, ended_at, "false"]
      properties:
        alarm: {type: string}
        ended_at: {type: [string, "null"], format: date-time}
        "false": {type: boolean}
        end_reason: {type: [string, "null"]}
        acknowledged_at: {type: [string, "null"], format: date-time}
        verdict: {enum: [real, "false", null]}
        has_clip: {type: boolean}
        retraining:
          type: [object, "null"]
          description: Whether the last retrained model would raise this marked alarm.
          properties: {still_raised: {type: boolean}, promoted: {type: boolean}}
        frames: {type: integer, description: The number of stored frames. Not in lists.}
        frame_offsets_s: {type: array, items: {type: number}, description: Seconds before the alarm. Not in lists.}
        has_main_stream: {type: boolean, description: Not in lists.}
        queued: {type: integer, description: "After an action: the frames that its verdict labels, else 0."}
    ImageRecord:
      type: object
      required: [id, kind, camera, at]
      properties: {id: {type: string}, kind: {enum: [missed, rejected]}, at: {type: string, format: date-time}}
    Receiver:
      type: object
      required: [name, kind, ok, error, failing_since, delivered_at, pending]
    Area:
      type: array
      description: Corners as [x, y], in fractions of the frame.
      items: {type: array, items: {type: number, minimum: 0, maximum: 1}}
    Regions:
      type: object
      required: [masks, zones]
      properties:
        masks:
          type: array
          items: {properties: {area: {$ref: "#/components/schemas/Area"}, label: {enum: [fire, smoke, null]}}}
        zones:
          type: array
          items: {properties: {area: {$ref: "#/components/schemas/Area"}, name: {type: string}}}
    Camera:
      type: object
      required: [camera, state, seen_at, detections, drift]
      properties:
        camera: {type: string}
        state: {enum: [online, alarm, offline, ended]}
        reason: {type: [string, "null"], description: Why it is offline.}
        open_alarms: {type: integer, description: Open and not marked false.}
        snoozed_until: {type: [string, "null"], format: date-time}
        seen_at: {type: [string, "null"], format: date-time}
        width: {type: [integer, "null"]}
        height: {type: [integer, "null"]}
        detections: {type: array, items: {$ref: "#/components/schemas/Detection"}}
        drift:
          type: [object, "null"]
          properties:
            drift: {type: boolean}
            state: {enum: [learning, steady, drift]}
            reasons: {type: array, items: {type: string}}
            changes: {type: object, additionalProperties: {type: number}}
            unfamiliar: {type: [boolean, "null"]}
