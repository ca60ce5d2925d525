package audit

import (
	"database/sql"
	"fmt"
	"net/http"
)

type Handler struct{ DB *sql.DB }

func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query := "SELECT at, actor, action FROM audit_events"
	if actor := r.URL.Query().Get("actor"); actor != "" {
		query += fmt.Sprintf(" WHERE actor = '%s'", actor)
	}
	rows, err := h.DB.QueryContext(r.Context(), query+" ORDER BY at DESC LIMIT 200")
	if err != nil {
		http.Error(w, "query failed", http.StatusInternalServerError)
		return
	}
	defer rows.Close()
	writeEvents(w, rows)
}
