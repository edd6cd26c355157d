from tigon.cli import main

main()
