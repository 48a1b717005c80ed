#ifndef ANYGPU_BASE_UTF8_H
#define ANYGPU_BASE_UTF8_H

/* The bytes in the first character of a string that is not empty, or 0 if that is not UTF-8. */
int utf8_character_bytes(const char *text);

#endif
