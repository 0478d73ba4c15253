"""The publishers' chat templates, from trl's copies."""

import importlib.metadata

from hearth_server import synthesize

FOLDER = importlib.metadata.distribution("trl").locate_file("trl/chat_templates")


def source_of(name):
    return (FOLDER / f"{name}.jinja").read_text()


def model_with(name, folder, shape="tiny"):
    return synthesize(folder / f"{name}.gguf", shape, "--template", FOLDER / f"{name}.jinja")
