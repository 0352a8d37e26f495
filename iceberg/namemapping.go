package iceberg

import (
	"encoding/json"
	"fmt"
)

// NameMappingProperty is the table property that holds the name mapping.
const NameMappingProperty = "schema.name-mapping.default"

// MappedField gives the id of a column in files that were written without ids.
type MappedField struct {
	ID     *int        `json:"field-id,omitempty"`
	Names  []string    `json:"names"`
	Fields NameMapping `json:"fields,omitempty"`
}

// NameMapping maps the columns of one level of a file to field ids.
type NameMapping []MappedField

// NameMapping returns the table's name mapping, or nil if it has none.
func (m *Metadata) NameMapping() (NameMapping, error) {
	text := m.Properties[NameMappingProperty]
	if text == "" {
		return nil, nil
	}
	var mapping NameMapping
	if err := json.Unmarshal([]byte(text), &mapping); err != nil {
		return nil, fmt.Errorf("property %s: %w", NameMappingProperty, err)
	}
	return mapping, nil
}
