"""The app, in a module of its own so that every other module can import it."""

from jobyard import App

app = App("casework")
