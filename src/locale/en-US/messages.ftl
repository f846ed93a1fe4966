# What differs in the United States.

language-name = English (US)
format-time = %-I:%M %p
format-date-time = %b %-d, %-I:%M %p
