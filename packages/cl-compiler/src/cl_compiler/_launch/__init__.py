"""From a call on the host to an enqueued kernel, and from its reports back to exceptions."""
