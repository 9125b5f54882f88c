package extsort

// Each ends a sorter of one partition and no combiner, by calling do with every
// record in order. The record is valid during the call.
func (s *Sorter) Each(do func(key, value []byte) error) error {
	if len(s.runs) == 0 {
		for _, e := range s.buffer.sort(s.partitions, s.Partition) {
			if err := do(s.buffer.record(e.offset)); err != nil {
				return err
			}
		}
		return nil
	}
	if err := s.spill(); err != nil {
		return err
	}
	stream, err := s.merger.Open(s.runs, 0, 1)
	if err != nil {
		return err
	}
	defer stream.Close()
	for {
		if ok, err := stream.Next(); !ok {
			return err
		}
		if err := do(stream.Key, stream.Value); err != nil {
			return err
		}
	}
}
