from blockhost.cli.main import main

main()
