package callproxy

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// A PushRoute says that push notifications for the webhooks at or below one URL go through a caller's proxy,
// which has that URL as its target. The operator names both, so no caller can choose where the party's key signs for.
type PushRoute struct{ Webhook, Via *url.URL }

// ParsePushRoute reads WEBHOOK=PROXY.
func ParsePushRoute(text string) (PushRoute, error) {
	webhookText, viaText, _ := strings.Cut(text, "=")
	webhook, err := ParseURL(webhookText)
	if err != nil {
		return PushRoute{}, fmt.Errorf("before the =: %w", err)
	}
	via, err := ParseURL(viaText)
	if err != nil {
		return PushRoute{}, fmt.Errorf("after the =: %w", err)
	}
	return PushRoute{webhook, via}, nil
}

// These are the places of a webhook's URL in all versions of A2A, within JSON-RPC's params and result or REST's bodies.
var (
	webhooksInMessage = []string{
		"configuration.taskPushNotificationConfig.url", "configuration.task_push_notification_config.url",
		"configuration.pushNotificationConfig.url", "configuration.pushNotification.url",
	}
	webhooksInSettings = []string{
		"url", "pushNotificationConfig.url", "config.url", "config.pushNotificationConfig.url",
		"configs.*.url", "configs.*.pushNotificationConfig.url", "*.pushNotificationConfig.url",
	}
)

// isAboutPushSettings reports whether a call sets, gets or lists them.
func isAboutPushSettings(c *call) bool {
	return strings.Contains(strings.ToLower(c.message.method+c.req.URL.Path), "pushnotificationconfig")
}

// routePushes returns the request's body as the agent gets it.
func (p *Proxy) routePushes(c *call) []byte {
	if len(p.opts.PushRoutes) == 0 {
		return c.body
	}
	places := webhooksInMessage
	if isAboutPushSettings(c) {
		places = webhooksInSettings
	}
	return p.editWebhooks(c, c.body, "params", places, func(route PushRoute) (from, to *url.URL) { return route.Webhook, route.Via })
}

// restorePushes gives a caller that asks for its settings the URLs that it set.
func (p *Proxy) restorePushes(c *call, resp *http.Response) error {
	if len(p.opts.PushRoutes) == 0 || !isAboutPushSettings(c) {
		return nil
	}
	back := func(route PushRoute) (from, to *url.URL) { return route.Via, route.Webhook }
	return editResponse(resp, func(body []byte) ([]byte, error) {
		return p.editWebhooks(c, body, "result", webhooksInSettings, back), nil
	})
}

// editWebhooks moves each URL along the first route that fits it. In JSON-RPC, the places are within the member called envelope.
func (p *Proxy) editWebhooks(c *call, body []byte, envelope string, places []string, ends func(PushRoute) (from, to *url.URL)) []byte {
	move := editText(func(webhook string) string {
		for _, route := range p.opts.PushRoutes {
			from, to := ends(route)
			if moved, fits := rebase(webhook, from, to); fits && isSameHost(webhook, from) {
				return moved
			}
		}
		return webhook
	})
	for _, place := range places {
		if c.message.method != "" {
			place = envelope + "." + place
		}
		body = editJSON(body, place, move)
	}
	return body
}
