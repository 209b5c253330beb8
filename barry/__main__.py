from barry.cli.main import main

main()
