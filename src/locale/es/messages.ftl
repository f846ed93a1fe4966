# Spanish, written by a language model and not checked by a native speaker.

language-name = Español

## Values and times

decimal-mark = ,
value-yes = sí
value-no = no
format-time = %H:%M
format-date-time = %d/%m %H:%M

## Attributes

attribute-temperature = temperatura
attribute-humidity = humedad
attribute-pressure = presión
attribute-co2 = CO₂
attribute-wind_speed = velocidad del viento
attribute-illuminance = iluminancia
attribute-battery = batería
attribute-rain_total = lluvia acumulada
attribute-rain = lluvia
attribute-rain_rate = intensidad de la lluvia
attribute-rain_1h = lluvia de la última hora
attribute-rain_24h = lluvia de las últimas 24 horas
attribute-setpoint = consigna
attribute-raining = lluvia
    .true = indica lluvia
    .false = está seco
attribute-open = abierto
    .true = está abierto
    .false = está cerrado
attribute-occupied = ocupado
    .true = detecta presencia
    .false = no detecta a nadie
attribute-online = en línea
    .true = está en línea
    .false = ha dejado de responder
attribute-faulty = averiado
    .true = está averiado
    .false = funciona bien
attribute-flood = fuga de agua
    .true = indica una fuga de agua
    .false = está seco
