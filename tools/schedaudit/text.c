// SPDX-License-Identifier: GPL-2.0
/* Print a cgroup's name, which a tenant may have chosen, as text and nothing else. */
#include "schedaudit.h"

/* The length of the printable UTF-8 character at @text, or 0 if there is none. */
static int printable(const unsigned char *text)
{
	static const unsigned int least[] = { 0, 0, 0xa0, 0x800, 0x10000 };
	int length = *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : 2;
	unsigned int code = *text & (0x7f >> length);

	if (*text < 0xc0 || *text >= 0xf8)
		return *text >= ' ' && *text <= '~';

	for (int i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text[i] & 0x3f);
	}

	if (code < least[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 0;

	return length;
}

/* Any other byte becomes \xNN. With @json, the result is a string in quotes. */
void print_text(FILE *file, const char *text, bool json)
{
	const unsigned char *next = (const unsigned char *)text;
	const char *quote = json ? "\"" : "";

	fputs(quote, file);

	while (*next) {
		int length = printable(next);

		if (json && (!length || *next == '"' || *next == '\\'))
			fputc('\\', file);
		if (length)
			fwrite(next, 1, length, file);
		else
			fprintf(file, "\\x%02x", *next);
		next += length ?: 1;
	}

	fputs(quote, file);
}
