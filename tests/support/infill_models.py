"""Synthetic models with the tokens for filling in the middle of a text."""

from hearth_server import synthesize

MARKERS = "<|fim_prefix|><|fim_suffix|><|fim_middle|><|repo_name|><|file_sep|>"
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def infilling(folder, shape="tiny"):
    """A synthetic vocabulary gets each marker that its template names."""
    template = folder / "infill.jinja"
    template.write_text(f"{{# {MARKERS} #}}{CHATML}")
    return synthesize(folder / f"{shape}-infill.gguf", shape, "--template", template)
