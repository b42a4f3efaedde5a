"""How handlers are called and watched, alike in the executor and in its children."""
