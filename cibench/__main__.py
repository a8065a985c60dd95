from cibench.cli import main

main()
