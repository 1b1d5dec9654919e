"""A team's own documents: reading their text, searching it, and answering from what is found."""
