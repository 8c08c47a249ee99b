/* Splits quoted comma-separated records: a state machine written as a switch. */
#include "kernel.h"

uint8_t text[10000], fields[10000];
uint32_t records;
int size;

KERNEL uint32_t split(const uint8_t *in, int n, uint8_t *out) {
  enum { START, PLAIN, QUOTED, QUOTE_SEEN, ESCAPED } state = START;
  uint32_t lines = 0;
  for (const uint8_t *end = in + n; in < end; in++) switch (state) {
    case START:
      if (*in == ' ') break;
      if (*in == '"') { state = QUOTED; break; }
      /* fall through */
    case PLAIN:
      if (*in == ',' || *in == '\n') lines += *in == '\n', *out++ = 0, state = START;
      else *out++ = *in, state = PLAIN;
      break;
    case QUOTED:
      if (*in == '"') state = QUOTE_SEEN;
      else if (*in == '\\') state = ESCAPED;
      else *out++ = *in;
      break;
    case QUOTE_SEEN:
      if (*in == '"') *out++ = '"', state = QUOTED;
      else *out++ = 0, state = START;
      break;
    case ESCAPED: *out++ = *in == 'n' ? '\n' : *in, state = QUOTED;
  }
  return lines;
}

void setup(void) {
  fill_text(text, sizeof text), size = opaque(sizeof text);
  for (int i = 0; i < 1200; i++) text[next_random() % sizeof text] = ",,\"\",\"\\,"[i % 8];
}
void run(void) { records = split(text, size, fields); }
uint32_t check(void) { return digest(fields, sizeof fields) + records; }
