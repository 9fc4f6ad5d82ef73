#include "http/message.hpp"

#include <algorithm>

namespace penstock::http {

void Head::copy_fields(const Fields& source) {
  for (const Field& field : source) {
    fields.add({arena.copy(field.name), arena.copy(field.value), field.id});
  }
}

void Head::join_fields(FieldId id, std::string_view separator) {
  if (!fields.has(id) || std::ranges::count(fields, id, &Field::id) == 1) return;
  std::size_t max_size = 0;
  for (const Field& field : fields)
    max_size += field.id == id ? field.value.size() + separator.size() : 0;
  char* const start = arena.allocate(max_size);
  char* end = start;
  std::string_view name;
  for (const Field& field : fields) {
    if (field.id != id) continue;
    name = field.name;
    if (end != start && !field.value.empty()) end = std::ranges::copy(separator, end).out;
    end = std::ranges::copy(field.value, end).out;
  }
  fields.remove(id);
  fields.add({name, {start, end}, id});
}

void Head::clear() {
  fields.clear();
  arena.clear();
  content_length.reset();
  has_body = false;
  upgrade = {};
}

void RequestHead::clear() {
  Head::clear();
  method = target = version = {};
  accepts_trailers = false;
}

void ResponseHead::clear() {
  Head::clear();
  status = 0;
  reason = {};
}

}  // namespace penstock::http
