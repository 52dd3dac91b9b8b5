from emberwatch.cli.main import main

main()
