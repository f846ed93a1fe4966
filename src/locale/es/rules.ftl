# The profiles that come with the gateway. A language model wrote this translation.

## Titles of those that `eaves init` writes, and of the ready-made rules

profile-sensor-silent = Sensor sin señal
profile-sensor-faulty = Sensor averiado
profile-battery-low = Batería baja
profile-gateway-trouble = Problema de la pasarela
profile-frost = Helada
profile-leak = Fuga de agua
profile-mould = Riesgo de moho
profile-condensation = Condensación
profile-stuffy-air = Aire viciado
profile-heating-with-window-open = Calefacción con la ventana abierta
profile-off-setpoint = Fuera de consigna
profile-legionella = Riesgo de legionela
profile-cold-store = Cámara frigorífica
profile-stuck-sensor = Sensor bloqueado

## The rules' messages. They have $sensor, $zone and the attributes that the English one names.

rule-leak = Agua: { $sensor } en { $zone } está mojado.
rule-mould = Riesgo de moho: { $zone } lleva demasiado tiempo con humedad. Hay que ventilar y calentar.
rule-condensation = Puede condensarse agua en { $zone }: la humedad en { $sensor } es del { $humidity }.
rule-stuffy-air = El aire de { $zone } está viciado: { $co2 } de CO₂.
rule-heating-with-window-open = La calefacción de { $zone } está encendida mientras { $sensor } está abierto.
rule-legionella = Riesgo de legionela: { $sensor } en { $zone } lleva demasiado tiempo sin calentarse lo suficiente.
rule-stuck-sensor = { $sensor } en { $zone } indica el mismo valor desde hace mucho y puede estar bloqueado.
rule-ahu-fc1 = { $sensor }: la presión del conducto es demasiado baja con el ventilador al máximo. Revisa el ventilador, su accionamiento y los conductos.
rule-ahu-fc2 = { $sensor }: el aire de mezcla está más frío que el de retorno y el exterior. Revisa esos tres sensores.
rule-ahu-fc3 = { $sensor }: el aire de mezcla está más caliente que el de retorno y el exterior. Revisa esos tres sensores.
rule-ahu-fc4 = { $sensor }: el equipo cambia sin parar entre calefacción y refrigeración. Revisa el ajuste de sus lazos.
rule-ahu-fc5 = { $sensor }: en calefacción, el aire de impulsión está más frío que el de mezcla. Revisa ambas válvulas y ambos sensores.
rule-ahu-fc6 = { $sensor }: la proporción de aire exterior está lejos de su mínimo. Revisa las compuertas.
rule-ahu-fc7 = { $sensor }: el aire de impulsión está demasiado frío con la calefacción al máximo. Revisa la válvula, la batería y el agua caliente.
rule-ahu-fc8 = { $sensor }: el aire de impulsión y el de mezcla difieren con ambas baterías paradas. Revisa ambas válvulas y ambos sensores.
rule-ahu-fc9 = { $sensor }: el aire exterior está demasiado caliente para enfriar solo con él. Revisa el sensor exterior y la válvula de frío.
rule-ahu-fc10 = { $sensor }: el aire de mezcla y el exterior difieren con la compuerta abierta del todo. Revisa las compuertas y ambos sensores.
rule-ahu-fc11 = { $sensor }: el equipo enfría aunque el aire exterior bastaría. Revisa la válvula de calor y las compuertas.
rule-ahu-fc12 = { $sensor }: el aire de impulsión está más caliente que el de mezcla con la calefacción parada. Revisa ambas válvulas y ambos sensores.
rule-ahu-fc13 = { $sensor }: el aire de impulsión está demasiado caliente con la refrigeración al máximo. Revisa la válvula, la batería y el agua fría.
rule-ahu-fc14 = { $sensor }: el aire se enfría con la válvula de frío cerrada. Comprueba si esa válvula tiene fugas.
rule-ahu-fc15 = { $sensor }: el aire se calienta con la válvula de calor cerrada. Comprueba si esa válvula tiene fugas.
