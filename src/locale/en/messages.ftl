# English. Any message that another language lacks is taken from here.

language-name = English

## Values and times

decimal-mark = .
value-yes = yes
value-no = no
# Times are in the notation of strftime.
format-time = %H:%M
format-date-time = %-d %b %H:%M

## Attributes

# Each has its name within a sentence. A boolean one also says what its sensor is or does.
# A declared attribute can be added in the same way.
attribute-temperature = temperature
attribute-humidity = humidity
attribute-pressure = pressure
attribute-co2 = CO₂
attribute-wind_speed = wind speed
attribute-illuminance = illuminance
attribute-battery = battery
attribute-rain_total = total rain
attribute-rain = rain
attribute-rain_rate = rain rate
attribute-rain_1h = hourly rain
attribute-rain_24h = 24-hour rain
attribute-setpoint = setpoint
attribute-raining = raining
    .true = reports rain
    .false = is dry
attribute-open = open
    .true = is open
    .false = is closed
attribute-occupied = occupied
    .true = detects someone
    .false = detects nobody
attribute-online = online
    .true = is online
    .false = has gone silent
attribute-faulty = faulty
    .true = is faulty
    .false = is in order
attribute-flood = leak
    .true = reports a leak
    .false = is dry

## Notifications

# $title is the profile's name. These, down to the lapses, cannot choose by a variable's value.
notification-raised = { $title }: { $statement }.
notification-reminder = { $title } (reminder): { $statement }.
notification-escalated = { $title } (escalated): { $statement }.
notification-acknowledged = { $title } (acknowledged): { $statement }.
notification-cleared = { $title } (cleared): { $statement }.
notification-lapsed = { $title } (no longer watched): { $statement }.
place-in-zone = { $sensor } in { $zone }
place-at-gateway = { $place } at { $gateway }
statement = { $place } { $facts }
facts-and = { $first } and { $last }
fact-reports = reports { $reading }
fact-reading = { $attribute } { $value }
fact-true = reports { $attribute }
fact-false = reports no { $attribute }
lapse-silent = { $place } has gone silent
lapse-stale = { $place }, because a sensor that it needs has gone silent
lapse-fault = { $place }, because a value that it needs is faulty
lapse-schedule = { $place }, because its hours are over
lapse-paused = { $place }, because it is paused
lapse-silenced = { $place }, because it is silenced for maintenance
lapse-removed = { $place }, because the profile or the sensor was changed or removed

not-taken = Nobody has acknowledged it.
taken = Taken by { $by }.
taken-with-note = Taken by { $by }: { $note }
# These stand in a profile's own message for what is missing.
no-value = unknown
no-zone = no zone
# $trouble has the details, in English. Other languages put { trouble-kind } before it.
trouble = gateway { $gateway } reports: { $trouble }
trouble-over = gateway { $gateway } no longer reports: { $trouble }
trouble-kind = { $kind ->
    [broker] a problem with a broker
    [source] a problem with a source of readings
    [link] a problem with the link to another gateway
    [storage] a problem with saving data
    [configuration] a problem with its configuration
    [delivery] a problem with delivering messages
    [export] a problem with passing readings on
    [heartbeat] a problem with its heartbeat
   *[unknown] a problem
}

## Outages

cause-broker = The broker { $name }
cause-bridge = The bridge { $name }
cause-port = The port { $name }
cause-bus = The bus { $name }
cause-device = The device { $name }
cause-link = The link to { $name }
sensors-behind = { $count ->
    [one] { $count } sensor is behind it
   *[other] { $count } sensors are behind it
}
outage-down = { $cause } is down; { sensors-behind }.
outage-still-down = { $cause } is still down; { sensors-behind }.
outage-back = { $cause } is back; { sensors-behind }.
outage-lapsed = { $cause } is no longer watched.

## Summaries and buttons

summary-count = { $count ->
    [one] { $count } notification
   *[other] { $count } notifications
}
summary-title = { $gateway }: { summary-count }
digest-title = { $gateway }: daily digest, { summary-count }
title-with-raised = { $title }, { $raised } raised
summary-last-of = (the last of { $count })
summary-more = … and { $count } more, { $raised } of them raised
button-acknowledge = Acknowledge
button-pause = Pause for an hour
button-either = Acknowledge or pause
test-message = This is a test from { $gateway }. Notifications for { $occupant } will arrive here.
