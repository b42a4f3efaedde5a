from jobyard_cli.main import main

main()
