// Service is a web server that an app spec keeps running, and a client that finds it.
//
//	CGO_ENABLED=0 go build -o examples/service/greeter ./examples/service
//	bobbin submit examples/service/app.yaml
//
// In another shell, "bobbin app ports" says where it listens, and "bobbin app
// scale ID web 3" adds an instance.
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"time"
)

func main() {
	if port := os.Getenv("BOBBIN_PORT_HTTP"); port != "" {
		log.Fatal(http.ListenAndServe(":"+port, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintln(w, "hello from instance", os.Getenv("BOBBIN_INDEX"))
		})))
	}
	for address := range strings.FieldsSeq(os.Getenv("BOBBIN_SERVICE_WEB_HTTP")) {
		// An instance counts as running a moment before it listens.
		for tries := 1; ; tries++ {
			err := greet(address)
			if err == nil {
				break
			} else if tries == 100 {
				log.Fatal(err)
			}
			time.Sleep(200 * time.Millisecond)
		}
	}
}

func greet(address string) error {
	response, err := http.Get("http://" + address)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}
