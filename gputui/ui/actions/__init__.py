"""What the keys do. `view/keys.py` names each function; its module is imported at the first press."""
