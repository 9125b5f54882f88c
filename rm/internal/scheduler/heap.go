package scheduler

// askHeap is a binary heap of asks. An ask can be in two at once, so each heap
// is told which of the ask's positions is its own.
type askHeap struct {
	asks []*ask
	role heapRole
}

type heapRole uint8

const (
	ofSeat    heapRole = iota // a seat's asks, by their priority
	ofClass                   // a seat's unparked asks of one class, likewise
	ofMasters                 // a leaf's masters awaiting admission, by application
	heapRoles
)

func (h *askHeap) top() *ask {
	if len(h.asks) == 0 {
		return nil
	}
	return h.asks[0]
}

func (h *askHeap) push(k *ask) {
	h.asks = append(h.asks, k)
	h.settle(k, len(h.asks)-1)
}

func (h *askHeap) remove(k *ask) {
	end := len(h.asks) - 1
	last := h.asks[end]
	h.asks[end], h.asks = nil, h.asks[:end]
	if last != k {
		h.settle(last, int(k.position[h.role]))
	}
}

// settle puts k in its place, starting from the hole at i.
func (h *askHeap) settle(k *ask, i int) {
	for i > 0 && h.before(k, h.asks[(i-1)/2]) {
		h.put(h.asks[(i-1)/2], i)
		i = (i - 1) / 2
	}
	for child := 2*i + 1; child < len(h.asks); child = 2*i + 1 {
		if child+1 < len(h.asks) && h.before(h.asks[child+1], h.asks[child]) {
			child++
		}
		if !h.before(h.asks[child], k) {
			break
		}
		h.put(h.asks[child], i)
		i = child
	}
	h.put(k, i)
}

func (h *askHeap) put(k *ask, i int) { h.asks[i], k.position[h.role] = k, int32(i) }

func (h *askHeap) before(a, b *ask) bool {
	if h.role == ofMasters && a.app != b.app {
		return compareApps(a.app, b.app) < 0
	}
	return a.before(b)
}
