from perturblab.core.console import new_app

app = new_app()
