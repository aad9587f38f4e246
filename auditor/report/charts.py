"""Curves as SVG images."""


def line_chart() -> str:
    raise NotImplementedError
