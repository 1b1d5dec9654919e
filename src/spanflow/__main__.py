from spanflow.cli.main import main

main()
