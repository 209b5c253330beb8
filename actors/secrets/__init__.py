"""`secrets.broker`: reads secrets from their sources, and issues Barry's own credentials."""
