from sciml_opt.cli import main

main()
