from sciml_opt.cli import app

app(prog_name="sciml-opt")
