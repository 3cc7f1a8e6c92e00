from rayscreen.cli.main import main

main()
