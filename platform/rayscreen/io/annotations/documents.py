"""Annotation files as parsed JSON, XML or lines of text, read within limits."""

import json
from typing import Any

from lxml import etree

from rayscreen.errors import InputError
from rayscreen.io import storage
from rayscreen.io.images import refuse_placeholder

MAX_FILE_BYTES = 2**30
MAX_XML_BYTES = 2**28
MAX_TEXT_BYTES = 2**22  # of a file for one image

type Element = Any  # of lxml, which has no type stubs


def read_json(url: str) -> Any:
    """Return the parsed contents of a JSON file."""
    data = storage.read_bytes(url, MAX_FILE_BYTES)
    refuse_placeholder(data)
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"is not valid JSON: {error}", url) from None


def read_xml(url: str) -> Element:
    """Return the root of an XML file, which is in UTF-8 unless it declares another encoding."""
    data = storage.read_bytes(url, MAX_XML_BYTES)
    refuse_placeholder(data)
    try:
        root = etree.fromstring(data.lstrip(), etree.XMLParser(resolve_entities=False, remove_comments=True))
    except etree.XMLSyntaxError as error:
        raise InputError(f"is not valid XML in UTF-8, or in the encoding that it declares: {error.msg}", url) from None
    if (declarations := root.getroottree().docinfo.internalDTD) is not None and declarations.entities():
        raise InputError("declares XML entities, which are not read", url)
    return root


def read_lines(url: str, limit: int = MAX_TEXT_BYTES) -> dict[int, str]:
    """Return a text file's lines by their numbers, trimmed and without the blank ones."""
    text = storage.read_text(url, limit)
    refuse_placeholder(text[:100].encode() or b" ")
    return {number: line.strip() for number, line in enumerate(text.splitlines(), start=1) if line.strip()}
