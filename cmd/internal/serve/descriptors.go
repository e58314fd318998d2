package serve

// maxReserve is how many file descriptors are kept from clients, if the process has twice as many.
const maxReserve = 2048

// A connectionBudget shares out the process's file descriptors, of which each connection takes one.
// If clients could take them all, idle connections would keep a server from opening its own files.
type connectionBudget struct {
	clients  int // connections to the server's address
	metrics  int // connections to the metrics address
	refusing int // connections beyond those, at each address, that are being told why
}

// budgetFor keeps a reserve from the clients. Metrics and refusals take at most three eighths
// of it, which leaves the rest for storage and for the server's own requests.
func budgetFor(descriptors int) connectionBudget {
	reserve := min(maxReserve, descriptors/2)
	return connectionBudget{
		clients:  descriptors - reserve,
		metrics:  min(maxMetricsConnections, reserve/8),
		refusing: min(maxRefusing, reserve/8),
	}
}
