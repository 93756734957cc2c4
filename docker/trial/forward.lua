-- Nodulant's results are never CT, so they do not go round again.
function OnStableSeries(series, tags)
  if tags["Modality"] == "CT" then
    RestApiPost("/modalities/nodulant/store", '{"Resources": ["' .. series .. '"], "Synchronous": false}')
  end
end
