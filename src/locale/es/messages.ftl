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

## Notifications

notification-raised = { $title }: { $statement }.
notification-reminder = { $title } (recordatorio): { $statement }.
notification-escalated = { $title } (escalado): { $statement }.
notification-acknowledged = { $title } (atendido): { $statement }.
notification-cleared = { $title } (resuelto): { $statement }.
notification-lapsed = { $title } (ya no se vigila): { $statement }.
place-in-zone = { $sensor } en { $zone }
place-at-gateway = { $place } de { $gateway }
statement = { $place } { $facts }
facts-and = { $first } y { $last }
fact-reports = indica { $reading }
fact-reading = { $attribute } { $value }
fact-true = indica { $attribute }: sí
fact-false = indica { $attribute }: no
lapse-silent = { $place } ha dejado de responder
lapse-stale = { $place }, porque un sensor necesario ha dejado de responder
lapse-fault = { $place }, porque un valor necesario es erróneo
lapse-schedule = { $place }, porque su horario ha terminado
lapse-paused = { $place }, porque el aviso está en pausa
lapse-silenced = { $place }, porque el aviso está silenciado por mantenimiento
lapse-removed = { $place }, porque el perfil o el sensor se ha modificado o eliminado

not-taken = Nadie lo ha atendido.
taken = Atendido por { $by }.
taken-with-note = Atendido por { $by }: { $note }
no-value = desconocido
no-zone = sin zona
trouble = la pasarela { $gateway } informa de { trouble-kind } (en inglés: { $trouble })
trouble-over = la pasarela { $gateway } informa de que se ha resuelto { trouble-kind } (en inglés: { $trouble })
trouble-kind = { $kind ->
    [broker] un problema con un bróker
    [source] un problema con una fuente de lecturas
    [link] un problema con el enlace a otra pasarela
    [storage] un problema al guardar los datos
    [configuration] un problema con su configuración
    [delivery] un problema al entregar los mensajes
    [export] un problema al reenviar las lecturas
    [heartbeat] un problema al enviar su señal de vida
   *[unknown] un problema
}

## Outages

cause-broker = El bróker { $name }
cause-bridge = El puente { $name }
cause-port = El puerto { $name }
cause-bus = El bus { $name }
cause-device = El dispositivo { $name }
cause-link = El enlace con { $name }
sensors-behind = { $count ->
    [one] afecta a { $count } sensor
   *[other] afecta a { $count } sensores
}
outage-down = { $cause } no funciona; { sensors-behind }.
outage-still-down = { $cause } sigue sin funcionar; { sensors-behind }.
outage-back = { $cause } vuelve a funcionar; { sensors-behind }.
outage-lapsed = { $cause } ya no se vigila.

## Summaries and buttons

summary-count = { $count ->
    [one] { $count } aviso
   *[other] { $count } avisos
}
summary-title = { $gateway }: { summary-count }
digest-title = { $gateway }: resumen diario, { summary-count }
title-with-raised = { $title }, { $raised } en curso
summary-last-of = (el último de { $count })
summary-more = … y { $count } más, { $raised } en curso
button-acknowledge = Atender
button-pause = Pausar una hora
button-either = Atender o pausar
test-message = Esto es una prueba de { $gateway }. Los avisos para { $occupant } llegarán aquí.
