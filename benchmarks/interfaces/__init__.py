"""Every public function, timed through each interface that users call."""
