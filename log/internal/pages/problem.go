package pages

import (
	"errors"
	"math"
	"net/http"
	"strconv"
	"strings"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/log/internal/reply"
)

// maxEchoed bounds how much of a wrong search is put back in the search box.
const maxEchoed = 300

// A problemPage tells a person what a problem document tells a program.
type problemPage struct {
	frame
	Detail string
	// AboutInstall says that the visitor was looking for an install.
	AboutInstall bool
	// Others are the policy's other logs, where an unknown install may be.
	Others []otherLog
}

type otherLog struct{ Origin, URL string }

// Refuse answers any request to the log with a problem: as a page for a browser, and as JSON for all others.
func (p *Pages) Refuse(w http.ResponseWriter, r *http.Request, problem *client.Problem) {
	if !reply.WantsPage(r) {
		problem.ServeHTTP(w, r)
		return
	}
	title := "That request is not understood"
	switch {
	case problem.RetryAfter > 0:
		title = "The log cannot answer just now"
	case problem.Status == http.StatusNotFound:
		title = "Nothing is at this address"
	}
	if sendProblem(w, problem, problemPage{frame: p.frame(r, title)}) != nil {
		problem.ServeHTTP(w, r)
	}
}

// explain shows a wrong search for an install as a page. It passes on other errors.
func (p *Pages) explain(w http.ResponseWriter, r *http.Request, typed string, err error) error {
	problem, ok := errors.AsType[*client.Problem](err)
	if !ok || problem.Status >= http.StatusInternalServerError {
		return err
	}
	data := problemPage{frame: p.frame(r, "That cannot be looked up"), AboutInstall: true}
	data.Typed = strings.ToValidUTF8(typed[:min(len(typed), maxEchoed)], "")
	if problem.Status == http.StatusNotFound {
		data.Title = "No such install here"
		for _, other := range p.policy.Load().given.Logs {
			address := publicURL(other.URL)
			if other.Origin != data.Origin && address != "" {
				data.Others = append(data.Others, otherLog{other.Origin, address})
			}
		}
	}
	return sendProblem(w, problem, data)
}

func sendProblem(w http.ResponseWriter, problem *client.Problem, data problemPage) error {
	data.Detail = problem.Detail
	page, err := render("problem.tmpl", data)
	if err != nil {
		return err
	}
	if problem.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(problem.RetryAfter.Seconds()))))
	}
	return sendPage(w, problem.Status, page)
}
