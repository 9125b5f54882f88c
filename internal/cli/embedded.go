package cli

import "context"

func (inv *invocation) submitEmbedded(context.Context, submitFlags, work) error {
	_, err := inv.clientFile()
	return err
}
