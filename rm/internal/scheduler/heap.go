package scheduler

// askHeap is a binary heap of asks, highest priority first and then oldest. An
// ask is in one heap at a time.
type askHeap []heapEntry

// A heapEntry carries a copy of its ask's sort key, so that comparing two reads no ask from
// memory.
type heapEntry struct {
	priority int
	seq      uint64
	ask      *pendingAsk
}

func (e *heapEntry) before(o *heapEntry) bool {
	return e.priority > o.priority || e.priority == o.priority && e.seq < o.seq
}

func (ask *pendingAsk) heapEntry() heapEntry { return heapEntry{ask.priority, ask.seq, ask} }

func (h askHeap) top() *pendingAsk {
	if len(h) == 0 {
		return nil
	}
	return h[0].ask
}

// leads reports whether h's top comes before that of o, which may be empty.
func (h askHeap) leads(o askHeap) bool { return len(h) > 0 && (len(o) == 0 || h[0].before(&o[0])) }

func (h *askHeap) push(e heapEntry) {
	*h = append(*h, e)
	h.sift(e, len(*h)-1)
}

func (h *askHeap) remove(ask *pendingAsk) {
	end := len(*h) - 1
	last := (*h)[end]
	(*h)[end], *h = heapEntry{}, (*h)[:end]
	if last.ask != ask {
		h.sift(last, int(ask.position))
	}
}

// sift moves e up or down to its place, starting from the empty position i.
func (h askHeap) sift(e heapEntry, i int) {
	for i > 0 && e.before(&h[(i-1)/2]) {
		h.put(h[(i-1)/2], i)
		i = (i - 1) / 2
	}
	for child := 2*i + 1; child < len(h); child = 2*i + 1 {
		if child+1 < len(h) && h[child+1].before(&h[child]) {
			child++
		}
		if !h[child].before(&e) {
			break
		}
		h.put(h[child], i)
		i = child
	}
	h.put(e, i)
}

func (h askHeap) put(e heapEntry, i int) { h[i], e.ask.position = e, int32(i) }
