# The profiles that come with the gateway. A language model wrote this translation.

## Titles of those that `eaves init` writes, and of the ready-made rules

profile-sensor-silent = Sensor stumm
profile-sensor-faulty = Sensor gestört
profile-battery-low = Batterie schwach
profile-gateway-trouble = Störung des Gateways
profile-frost = Frost
profile-leak = Wasseraustritt
profile-mould = Schimmelgefahr
profile-condensation = Kondenswasser
profile-stuffy-air = Stickige Luft
profile-heating-with-window-open = Heizen bei offenem Fenster
profile-off-setpoint = Sollwert verfehlt
profile-legionella = Legionellengefahr
profile-cold-store = Kühlraum
profile-stuck-sensor = Sensor hängt

## The rules' messages. They have $sensor, $zone and the attributes that the English one names.

rule-leak = Wasser: { $sensor } in { $zone } ist nass.
rule-mould = Schimmelgefahr: { $zone } war zu lange feucht. Bitte lüften und heizen.
rule-condensation = In { $zone } kann Wasser kondensieren: Die Luftfeuchte bei { $sensor } beträgt { $humidity }.
rule-stuffy-air = Die Luft in { $zone } ist stickig: { $co2 } CO₂.
rule-heating-with-window-open = Die Heizung in { $zone } läuft, während { $sensor } offen ist.
rule-legionella = Legionellengefahr: { $sensor } in { $zone } ist zu lange nicht heiß genug geworden.
rule-stuck-sensor = { $sensor } in { $zone } meldet seit Langem denselben Wert und hängt vielleicht.
rule-ahu-fc1 = { $sensor }: Der Kanaldruck ist bei voller Ventilatordrehzahl zu niedrig. Prüfen Sie Ventilator, Antrieb und Kanäle.
rule-ahu-fc2 = { $sensor }: Die Mischluft ist kälter als Abluft und Außenluft. Prüfen Sie diese drei Sensoren.
rule-ahu-fc3 = { $sensor }: Die Mischluft ist wärmer als Abluft und Außenluft. Prüfen Sie diese drei Sensoren.
rule-ahu-fc4 = { $sensor }: Die Anlage wechselt ständig zwischen Heizen und Kühlen. Prüfen Sie die Einstellung der Regler.
rule-ahu-fc5 = { $sensor }: Die Zuluft ist beim Heizen kälter als die Mischluft. Prüfen Sie beide Ventile und beide Sensoren.
rule-ahu-fc6 = { $sensor }: Der Außenluftanteil weicht stark von seinem Minimum ab. Prüfen Sie die Klappen.
rule-ahu-fc7 = { $sensor }: Die Zuluft ist bei voller Heizleistung zu kalt. Prüfen Sie Ventil, Register und Heizwasser.
rule-ahu-fc8 = { $sensor }: Zuluft und Mischluft weichen ab, obwohl beide Register aus sind. Prüfen Sie beide Ventile und beide Sensoren.
rule-ahu-fc9 = { $sensor }: Die Außenluft ist zu warm, um allein mit ihr zu kühlen. Prüfen Sie den Außensensor und das Kühlventil.
rule-ahu-fc10 = { $sensor }: Mischluft und Außenluft weichen bei ganz offener Klappe ab. Prüfen Sie die Klappen und beide Sensoren.
rule-ahu-fc11 = { $sensor }: Die Anlage kühlt, obwohl die Außenluft kalt genug wäre. Prüfen Sie das Heizventil und die Klappen.
rule-ahu-fc12 = { $sensor }: Die Zuluft ist wärmer als die Mischluft, obwohl nicht geheizt wird. Prüfen Sie beide Ventile und beide Sensoren.
rule-ahu-fc13 = { $sensor }: Die Zuluft ist bei voller Kühlleistung zu warm. Prüfen Sie Ventil, Register und Kaltwasser.
rule-ahu-fc14 = { $sensor }: Die Luft wird bei geschlossenem Kühlventil gekühlt. Prüfen Sie, ob das Ventil undicht ist.
rule-ahu-fc15 = { $sensor }: Die Luft wird bei geschlossenem Heizventil erwärmt. Prüfen Sie, ob das Ventil undicht ist.
