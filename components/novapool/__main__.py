from novapool.cli.main import run

run()
