from ootrain.cli import main

main()
