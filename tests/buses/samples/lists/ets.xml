<?xml version="1.0"?><GroupAddress-Export><GroupRange Name="Climate">
<GroupAddress Name="Küche" Address="1/2/3" DPTs="DPST-9-1"/><GroupAddress Name="Fenster" Address="2564" DatapointType="DPST-1-19"/>
<GroupAddress Name="Licht" Address="1/2/5"/></GroupRange></GroupAddress-Export>
