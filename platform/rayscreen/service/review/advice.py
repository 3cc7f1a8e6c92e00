"""What an operator is told of a part that was not screened: the cause in plain words, and what to do next."""

from rayscreen.service.audit import CAMERA_GAP, Record

# The first phrase that a result's reason holds picks the advice.
_BY_PHRASE = {
    "no model is served": "This service does not screen such items. Search by hand.",
    " stage failed": "The service failed on it. Screen it again, and tell a supervisor if this recurs.",
    "(--allow-simulated)": "The model is a practice one, which cannot clear real items. Search by hand.",
    "that does not move": "Something in view may be a firearm. Look at it, and have it masked if it is harmless.",
    "--allow-unproven": "The model is not approved to clear real items. Search by hand, and tell a supervisor.",
}


def advice(result: Record) -> str | None:
    """Return the advice for a logged result, or None if it was screened properly."""
    if not (reason := result["reason"]):
        return None
    if result["findings"] and " stage failed" in reason:
        return "The alarm stands, but the service could not tell who carries it."
    if reason.startswith(CAMERA_GAP):
        return f"{_sentence(reason)} Have its area watched another way, and tell a technician."
    if known := next((text for phrase, text in _BY_PHRASE.items() if phrase in reason), None):
        return known
    if result["rejected"]:
        return "The file cannot be read. Scan again, or search by hand."
    sentence = f"It {reason}" if reason.startswith(("is ", "has ", "shows ", "looks ", "repeats ")) else reason
    return f"{_sentence(sentence)} If a new scan does not help, search by hand."


def _sentence(text: str) -> str:
    return text[0].upper() + text[1:] + ("" if text.endswith("?") else ".")
