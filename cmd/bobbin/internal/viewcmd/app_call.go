package viewcmd

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
)

func newAppCallCommand(inv *invocation) *cobra.Command {
	var method, data, contentType string
	cmd := &cobra.Command{
		Use:   "call ID PATH",
		Short: "Send an HTTP request to an application's master",
		Long: `Send an HTTP request to the handler that an application's master gave to ServeClients,
and print the body of its reply. The command fails if the reply's status is 400 or more.`,
		Example: `  bobbin app call application_1798185600000_0001 /status
  bobbin app call application_1798185600000_0001 /guesses --data '{"rate": 0.1}'`,
		Args: command.Arity(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := "/" + strings.TrimPrefix(args[1], "/")
			var body io.Reader
			if cmd.Flags().Changed("data") {
				body = strings.NewReader(data)
				if data == "-" {
					body = os.Stdin
				}
			}
			if method == "" && body != nil {
				method = http.MethodPost
			}
			return inv.onApplication(func(ctx context.Context, app application) error {
				if client.Ended(app.report) {
					return fmt.Errorf("%s has ended", app.report.Id)
				}
				request, err := http.NewRequestWithContext(ctx, strings.ToUpper(method), amsdk.MasterURL+path, body)
				if err != nil {
					return command.UsageError{Err: err}
				}
				request.Header.Set("Content-Type", contentType)
				return printReply(inv.Stdout, app.cluster.Master(app.report.Id), request)
			})(cmd, args)
		},
	}
	cmd.Flags().StringVarP(&method, "method", "X", "", "HTTP `method` (default GET, or POST with --data)")
	cmd.Flags().StringVarP(&data, "data", "d", "", "`text` of the request's body; - reads standard input")
	cmd.Flags().StringVar(&contentType, "content-type", "", "media `type` of the body")
	return cmd
}

func printReply(to io.Writer, master *http.Client, request *http.Request) error {
	response, err := master.Transport.RoundTrip(request) // whose errors do not quote the address
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		text, _ := io.ReadAll(response.Body) // It is in memory.
		return fmt.Errorf("the master answered %s: %.2000s", response.Status, strings.TrimSpace(string(text)))
	}
	_, err = io.Copy(to, response.Body)
	return err
}
