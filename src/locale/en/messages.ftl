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
