package scheduler

// askHeap is a binary heap of asks, highest priority first and then oldest. An
// ask is in one heap at a time.
type askHeap []entry

// An entry carries its own key, so that ordering touches no ask.
type entry struct {
	priority int
	seq      uint64
	ask      *ask
}

func (e *entry) before(o *entry) bool {
	return e.priority > o.priority || e.priority == o.priority && e.seq < o.seq
}

func (k *ask) entry() entry { return entry{k.priority, k.seq, k} }

func (h askHeap) top() *ask {
	if len(h) == 0 {
		return nil
	}
	return h[0].ask
}

// leads reports whether h's top comes before that of o, which may be empty.
func (h askHeap) leads(o askHeap) bool { return len(h) > 0 && (len(o) == 0 || h[0].before(&o[0])) }

func (h *askHeap) push(e entry) {
	*h = append(*h, e)
	h.settle(e, len(*h)-1)
}

func (h *askHeap) remove(k *ask) {
	end := len(*h) - 1
	last := (*h)[end]
	(*h)[end], *h = entry{}, (*h)[:end]
	if last.ask != k {
		h.settle(last, int(k.position))
	}
}

// settle puts e in its place, starting from the hole at i.
func (h askHeap) settle(e entry, i int) {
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

func (h askHeap) put(e entry, i int) { h[i], e.ask.position = e, int32(i) }
