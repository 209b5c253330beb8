"""The identities and bags of one home: finding them, reading them and editing them."""
