"""All of a home's stores together, Barry's and the bags': checking, copying and restoring them."""
