# German, written by a language model and not checked by a native speaker.

language-name = Deutsch

## Values and times

decimal-mark = ,
value-yes = ja
value-no = nein
format-time = %H:%M
format-date-time = %-d.%-m. %H:%M

## Attributes

attribute-temperature = Temperatur
attribute-humidity = Luftfeuchte
attribute-pressure = Luftdruck
attribute-co2 = CO₂
attribute-wind_speed = Windgeschwindigkeit
attribute-illuminance = Helligkeit
attribute-battery = Batteriestand
attribute-rain_total = Regen insgesamt
attribute-rain = Regen
attribute-rain_rate = Regenstärke
attribute-rain_1h = Regen der letzten Stunde
attribute-rain_24h = Regen der letzten 24 Stunden
attribute-setpoint = Sollwert
attribute-raining = Regen
    .true = meldet Regen
    .false = ist trocken
attribute-open = offen
    .true = ist offen
    .false = ist geschlossen
attribute-occupied = belegt
    .true = erkennt eine Person
    .false = erkennt niemanden
attribute-online = erreichbar
    .true = ist erreichbar
    .false = meldet sich nicht mehr
attribute-faulty = gestört
    .true = ist gestört
    .false = ist in Ordnung
attribute-flood = Wasseraustritt
    .true = meldet einen Wasseraustritt
    .false = ist trocken
