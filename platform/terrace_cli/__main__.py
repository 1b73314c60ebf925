from terrace_cli.main import app

app(prog_name="terrace")
